# Each rule lists its choices, which are equally likely. {name} is replaced by a choice of that rule.
# The sentences are Mandarin in form and often odd in sense: the words must be heard, not guessed.
sentence: >-
  {who}{time}去{place}{activity} {time}{who}{modal}{activity} {who}{modal}在{venue}{activity}
  {who}{handled}了{amount} 请给{who}{bring}{amount} {place}的{thing}{degree}{quality}
  {who}的{thing}在{venue}{side} {time}{place}{weather} {who}{says}{time}{weather}
  从{place}到{place}要{number}{period} {who}{travels}去{place}{particle} {amount}卖{number}块钱
  {who}和{who}都喜欢{activity} 把{colour}色的{object}放在{furniture}{side} {who}{time}{mood}
  {place}{venue}{hour}{opens} {who}在{place}住了{number}年 {who}{says}{thing}{degree}{quality}
  {question}{who}{modal}{activity} {hour}在{place}等{who} {who}{handled}的{thing}{degree}{quality}
  {venue}{side}有{number}{animals} {who}{modal}{travels}回{place} {time}记得告诉{who}{activity}

who: "{pronoun} {relative} {relative} {person} {person}"
pronoun: 我 你 他 我们 你们 他们 大家
relative: 爸爸 妈妈 哥哥 姐姐 弟弟 妹妹 爷爷 奶奶 老师 同学 朋友 医生 司机 经理 邻居 孩子 客人 老板 学生 工人
time: 今天 明天 昨天 后天 早上 中午 下午 晚上 周末 现在 明年 月底 春天 夏天 秋天 冬天 星期{weekday} {digit}月
weekday: 一 二 三 四 五 六 日
hour: "{digit}点 {digit}点半 十点 十一点 十二点"
digit: 三 四 五 六 七 八 九
number: "{digit} {digit} 两 十 十{digit} 二十{digit} {digit}十 {digit}百"
period: 分钟 小时 天
modal: 想 要 会 可以 不想 不能 打算 应该 准备 正要 也要 经常
activity: >-
  看书 吃饭 喝茶 开会 上班 唱歌 跳舞 游泳 跑步 打球 画画 写信 休息 睡觉 做饭 买菜 洗衣服 看电影
  听音乐 打电话 下棋 钓鱼 拍照 散步 考试 看病 旅行 学习 工作 理发
handled: 买 卖 带 拿 送 借 找到 收到 选 换
bring: 买 带 拿 送 留 寄
amount: "{number}斤{food} {number}斤{food} {number}杯{drink} {number}瓶{drink} {number}个{object} {number}本书"
thing: "{food} {drink} {object}"
food: 苹果 香蕉 西瓜 葡萄 白菜 土豆 豆腐 鸡蛋 牛肉 羊肉 大米 面条 花生 辣椒 月饼 饺子
drink: 牛奶 咖啡 绿茶 红茶 果汁 啤酒 开水 豆浆
object: 手机 电脑 书包 杯子 帽子 箱子 手表 玩具 盘子 台灯 雨伞 相机
furniture: 桌子 椅子 沙发 门 床 窗户
colour: 红 黄 蓝 绿 白 黑
degree: 很 太 非常 比较 特别 不太 有点 真 最
quality: 好 贵 便宜 新鲜 多 少 有名 漂亮 干净 重 难找 不错
venue: 学校 医院 银行 公园 商店 饭店 车站 机场 公司 超市 图书馆 市场 广场 酒店
side: 前面 后面 左边 右边 旁边 里面 外面 附近
weather: 会下雨 会下雪 有大风 天气很好 很冷 很热 是晴天 有雾 气温{number}度
says: 说 觉得 听说 知道 认为 发现
travels: 坐火车 坐飞机 开车 坐船 骑车 走路 坐地铁
particle: 了 吗 吧
mood: 很高兴 非常忙 有点累 没有空 生病了 迟到了 不在家 回来了
opens: 开门 关门 人最多
question: 为什么 听说 也许 如果 因为 但是
animals: 只猫 只狗 只鸟 条鱼 头牛 棵树 朵花

# Names are put together from characters. Each rare character sounds like a common one in Mandarin,
# exactly or nearly, so the right spelling of a name often cannot be heard. That is what hotwords are for.
person: >-
  {surname}{given} {surname}{given} {surname}{given}{given} {surname}{given}{given} {surname}老师
  {surname}先生 小{surname} 老{surname} {rare_person} {rare_person}
rare_person: "{rare_surname}{rare_given} {rare_surname}{given}{rare_given} {surname}{rare_given}{rare_given}"
surname: 张 王 李 陈 刘 杨 黄 周 吴 林 何 高 马 赵 孙 江
rare_surname: 章 汪 黎 程 柳 邹 伍 凌 贺 姜
given: 明 华 文 丽 军 平 红 海 英 伟 静 玉 安 心 东 云
rare_given: 铭 桦 雯 莉 君 萍 虹 瑛 玮 婧 钰 欣 芸

place: "{city} {city} {city} {city} {landmark} {village} {village} {rare_place} {rare_place}"
city: 北京 上海 广州 深圳 成都 重庆 武汉 长沙 南京 南昌 西安 杭州 苏州 厦门 青岛 香港 天津 太原
landmark: 解放碑 西湖 黄山 长城 外滩 珠江
village: "{village_start}{village_end}{settlement}"
rare_place: "{rare_start}{village_end}{settlement} {village_start}{rare_end}{settlement} {rare_start}{rare_end}{settlement}"
village_start: 青 金 白 新 龙 石 东 南
rare_start: 清 锦 柏 鑫 隆 狮
village_end: 山 河 水 田 湖 林 园
rare_end: 杉 荷 甸 壶 霖 源
settlement: 镇 村 路 桥
